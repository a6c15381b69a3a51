terraform {
  required_providers {
    google   = { source = "hashicorp/google", version = "~> 7.0" }
    rayfleet = { source = "rayfleet/rayfleet" }
  }
}

locals {
  # The provider needs the bucket's name at plan time, before the bucket exists.
  bucket = "${var.project}-ray-api"
}

provider "google" {
  project = var.project
  region  = var.region
}

provider "rayfleet" {
  gcp = {
    project = var.project
    region  = var.region
    store   = "gs://${local.bucket}"
  }
}

module "foundation" {
  source = "../../gcp/modules/foundation"

  name            = "api"
  generated_names = true
  project         = var.project
  region          = var.region
  bucket          = local.bucket
  load_balancer   = { zones = var.zones }
}

module "api" {
  source = "../modules/api"

  name_prefix   = module.foundation.name_prefix
  ray_version   = var.ray_version
  instance_type = "e2-standard-2"
  serve         = module.foundation.serve
  gcp           = module.foundation.network

  # VMs need the NAT, the bucket and their roles from their first boot until they are deleted.
  depends_on = [module.foundation]
}

output "url" {
  description = "Where clients in the network reach the service."
  value       = module.foundation.load_balancer_url
}

output "status_command" {
  description = "Shows the cluster and its targets in the load balancer."
  value       = "rayfleet status --store ${module.foundation.store} ${module.api.cluster_name}"
}
