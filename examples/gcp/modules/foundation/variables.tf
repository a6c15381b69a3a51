variable "name" {
  description = "The name of the one cluster that this foundation is for. The roles allow only its objects and VMs."
  type        = string

  validation {
    condition     = can(regex("^[a-z]([-a-z0-9]{0,17}[a-z0-9])?$", var.name))
    error_message = "Use at most 19 lowercase letters, digits and hyphens, and begin with a letter, so that the name fits in a service account's ID."
  }
}

variable "project" {
  description = "The project's ID."
  type        = string
}

variable "region" {
  description = "The region of the subnetwork and the bucket."
  type        = string
}

variable "bucket" {
  description = "The name of the bucket to make for the store."
  type        = string
}

variable "cidr" {
  description = "The subnetwork's addresses."
  type        = string
  default     = "10.64.0.0/20"
}

variable "allow_iap_ssh" {
  description = "Whether SSH may reach the VMs through Identity-Aware Proxy."
  type        = bool
  default     = false
}

variable "secrets" {
  description = "The names of the project's secrets that VMs may read."
  type        = set(string)
  default     = []
}

variable "repositories" {
  description = "The names of the region's Artifact Registry repositories that VMs may pull from."
  type        = set(string)
  default     = []
}

variable "operators" {
  description = "Members, such as serviceAccount:EMAIL, that may apply the cluster without owning the project."
  type        = set(string)
  default     = []
}

variable "high_availability" {
  description = "Whether to grant what a standby head needs. Keep it true for as long as a head that was launched with high_availability runs."
  type        = bool
  default     = false
}

variable "generated_names" {
  description = "Whether the roles also cover the clusters that have the name_prefix output as their prefix, beside the one that has the name."
  type        = bool
  default     = false
}

variable "load_balancer" {
  description = "Set this for an internal load balancer in front of Ray Serve. The whole network can reach it, on port 80. The cluster's VMs then run only in these zones. It cuts off a response that takes longer than timeout_sec."
  type = object({
    zones       = list(string)
    serve_port  = optional(number, 8000)
    proxy_cidr  = optional(string, "10.65.0.0/23")
    timeout_sec = optional(number, 30)
  })
  default = null
}
