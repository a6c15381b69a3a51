# Converted from a cluster file of `ray up`. Delete each note once you have dealt with it.
#
# Changed or assumed:
#   max_workers, which the file does not set
#       Ray's default of 2 is used. Raise max_workers to let the cluster grow.
#   the head's machine, which the file does not set
#   the workers' machine, which the file does not set
#       Ray's default machine is used. Check the instance type, the disk and the market.
#   the image, which the file does not set
#       Nodes without an image boot Ubuntu LTS, with NVIDIA's driver if they have GPUs, and install Ray. Ray's
#       launcher chose a deep learning image. Set image if you need its software.
#   head_start_ray_commands, which the file does not set
#       The dashboard now listens only on the head's loopback. Use a tunnel, or add --dashboard-host=0.0.0.0 to the
#       head's ray_start_flags.

terraform {
  required_providers {
    rayfleet = { source = "rayfleet/rayfleet" }
  }
}

variable "bucket" {
  description = "An existing bucket, in which Rayfleet keeps the cluster's documents."
  type        = string
}

variable "head_service_account" {
  description = "The email of the service account of the head, which launches workers and uses the bucket."
  type        = string
}

variable "project" {
  description = "The project of the VMs."
  type        = string
}

variable "subnetwork" {
  description = "A subnetwork whose firewall lets the nodes reach each other on every port."
  type        = string
}

variable "worker_service_account" {
  description = "The email of the service account of the workers, which read the bucket and write their logs to it."
  type        = string
}

provider "rayfleet" {
  gcp = {
    project = var.project
    region  = "europe-west4"
    store   = "gs://${var.bucket}"
  }
}

resource "rayfleet_cluster" "main" {
  name        = "tiny"
  max_workers = 2
  disk_gb     = 50

  gcp = {
    subnetwork             = var.subnetwork
    zones                  = ["europe-west4-a"]
    head_service_account   = var.head_service_account
    worker_service_account = var.worker_service_account
  }

  public_ip = true

  host_commands = [
    "(id -u ubuntu || useradd -m -s /bin/bash ubuntu) && echo 'ubuntu ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/ray-user",
  ]
  user = "ubuntu"

  head = {
    instance_type = "n1-standard-2"
    resources     = { CPU = 2 }
  }
}

resource "rayfleet_node_type" "worker" {
  cluster       = rayfleet_cluster.main.id
  name          = "worker"
  instance_type = "n1-standard-2"
  market        = "spot"
  resources     = { CPU = 2 }
}

resource "rayfleet_worker_group" "worker" {
  cluster      = rayfleet_cluster.main.id
  name         = "worker"
  node_type    = rayfleet_node_type.worker.name
  idle_timeout = "5m"
}
