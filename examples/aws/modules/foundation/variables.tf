variable "cluster_name" {
  description = "The cluster that the roles are for. It also names what this module creates."
  type        = string
}

variable "bucket" {
  description = "The name of the bucket to create for the store."
  type        = string
}

variable "cidr" {
  description = "The VPC's addresses, a /16. Each zone gets a sixteenth."
  type        = string
  default     = "10.80.0.0/16"
}

variable "zone_count" {
  description = "How many of the region's zones to use. More zones make capacity easier to find."
  type        = number
  default     = 3
}

variable "secret_arns" {
  description = "The Secrets Manager secrets that nodes may read."
  type        = list(string)
  default     = []
}

variable "repository_arns" {
  description = "The ECR repositories that nodes may pull from."
  type        = list(string)
  default     = []
}

variable "disk_key_arns" {
  description = "The KMS keys of encrypted images and of launch templates' disks. The account's default EBS key need not be listed."
  type        = list(string)
  default     = []
}

variable "high_availability" {
  description = "Whether to grant what a standby head needs. Keep it true for as long as a head that was launched with high_availability runs."
  type        = bool
  default     = false
}

variable "generated_names" {
  description = "Whether the roles also cover the clusters that have the name_prefix output as their prefix, beside the one named cluster_name."
  type        = bool
  default     = false
}

variable "load_balancer" {
  description = "Set this for an internal load balancer in front of Ray Serve. Only client_cidrs can reach it, on port 80. It ends a request that sends nothing for idle_timeout seconds."
  type = object({
    client_cidrs = set(string)
    serve_port   = optional(number, 8000)
    idle_timeout = optional(number, 60)
  })
  default = null

  validation {
    condition     = var.load_balancer == null ? true : var.load_balancer.idle_timeout >= 1 && var.load_balancer.idle_timeout <= 600
    error_message = "Set idle_timeout to between 1 and 600 seconds. Serve closes an idle connection after 620, and the load balancer must close it first."
  }
}
