variable "project" {
  description = "The ID of a Google Cloud project with billing."
  type        = string
}

variable "region" {
  description = "The region of the VMs and the bucket."
  type        = string
  default     = "us-central1"
}

variable "zones" {
  description = "The region's zones in which VMs may run. Each gets a network endpoint group."
  type        = list(string)
  default     = ["us-central1-a", "us-central1-b"]
}

variable "ray_version" {
  description = "The version of Ray. Changing it replaces the cluster, with no downtime."
  type        = string
  default     = "2.54.0"
}
