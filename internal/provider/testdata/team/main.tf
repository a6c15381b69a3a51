terraform {
  required_providers {
    rayfleet = { source = "registry.terraform.io/rayfleet/rayfleet" }
  }
}

variable "cluster" { type = string }
variable "name" { type = string }
variable "cpus" { type = number }
variable "zone" { type = string }

resource "rayfleet_node_type" "this" {
  cluster   = var.cluster
  name      = var.name
  resources = { CPU = var.cpus }
  labels    = { zone = var.zone }
}

resource "rayfleet_worker_group" "this" {
  cluster      = var.cluster
  name         = var.name
  node_type    = rayfleet_node_type.this.name
  max_replicas = var.cpus
  replicas     = var.cpus - var.cpus
}
