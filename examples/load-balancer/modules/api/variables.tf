variable "name_prefix" {
  description = "The foundation module's output of the same name."
  type        = string
}

variable "ray_version" {
  description = "The version of Ray. Changing it replaces the cluster."
  type        = string
}

variable "instance_type" {
  description = "The instance type of the head and the workers."
  type        = string
}

variable "serve" {
  description = "The foundation module's output of the same name."
  type = object({
    port                    = number
    target_groups           = optional(list(string))
    network_endpoint_groups = optional(list(string))
  })
}

variable "aws" {
  description = "On AWS, the foundation module's network output."
  type        = any
  default     = null
}

variable "gcp" {
  description = "On Google Cloud, the foundation module's network output."
  type        = any
  default     = null
}
