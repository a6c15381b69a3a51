variable "bucket" {
  description = "The name of the bucket to create for the store. It must be unique across AWS."
  type        = string
}

variable "client_cidrs" {
  description = "The private addresses that may send requests to the service, which asks for no token."
  type        = set(string)
}

variable "region" {
  description = "The region of the cluster and the bucket."
  type        = string
  default     = "us-west-2"
}

variable "ray_version" {
  description = "The version of Ray. Changing it replaces the cluster, with no downtime."
  type        = string
  default     = "2.54.0"
}
