terraform {
  required_providers {
    aws      = { source = "hashicorp/aws", version = "~> 6.0" }
    rayfleet = { source = "rayfleet/rayfleet" }
  }
}

provider "aws" {
  region = var.region
}

provider "rayfleet" {
  aws = {
    region = var.region
    store  = "s3://${var.bucket}"
  }
}

module "foundation" {
  source = "../../aws/modules/foundation"

  cluster_name    = "api"
  generated_names = true
  bucket          = var.bucket
  load_balancer   = { client_cidrs = var.client_cidrs }
}

module "api" {
  source = "../modules/api"

  name_prefix   = module.foundation.name_prefix
  ray_version   = var.ray_version
  instance_type = "m6i.large"
  serve         = module.foundation.serve
  aws           = module.foundation.network
}

output "url" {
  description = "Where clients in the network reach the service."
  value       = module.foundation.load_balancer_url
}

output "status_command" {
  description = "Shows the cluster and its targets in the load balancer."
  value       = "rayfleet status --store ${module.foundation.store} ${module.api.cluster_name}"
}
