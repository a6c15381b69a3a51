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

variable "head_instance_profile" {
  description = "The instance profile of the head, which launches workers and uses the bucket."
  type        = string
}

variable "region" {
  description = "The region of the VMs."
  type        = string
}

variable "security_group_ids" {
  description = "Security groups that let the nodes reach each other on every port."
  type        = list(string)
}

variable "subnet_ids" {
  description = "Subnets of one VPC, from which nodes can reach S3 and EC2."
  type        = list(string)
}

variable "worker_instance_profile" {
  description = "The instance profile of the workers, which read the bucket and write their logs to it."
  type        = string
}

provider "rayfleet" {
  aws = {
    region = var.region
    store  = "s3://${var.bucket}"
  }
}

resource "rayfleet_cluster" "main" {
  name        = "tiny"
  max_workers = 2

  aws = {
    subnet_ids              = var.subnet_ids
    security_group_ids      = var.security_group_ids
    head_instance_profile   = var.head_instance_profile
    worker_instance_profile = var.worker_instance_profile
  }

  public_ip = true

  user = "ubuntu"

  head = {
    instance_type = "m5.large"
    disk_gb       = 256
    run_tasks     = true
  }
}

resource "rayfleet_node_type" "worker" {
  cluster       = rayfleet_cluster.main.id
  name          = "worker"
  instance_type = "m5.large"
  market        = "spot"
}

resource "rayfleet_worker_group" "worker" {
  cluster      = rayfleet_cluster.main.id
  name         = "worker"
  node_type    = rayfleet_node_type.worker.name
  idle_timeout = "5m"
}
