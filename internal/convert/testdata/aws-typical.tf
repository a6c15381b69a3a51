# Converted from a cluster file of `ray up`. Delete each note once you have dealt with it.
#
# Not carried over:
#   line 4: upscaling_speed
#       Rayfleet launches all the nodes that pending work needs at once. To limit that, set max_replicas or
#       max_hourly_cost.
#   line 49: available_node_types.gpu.a10g.node_config.Placement.GroupName
#       Rayfleet has no attribute for it. If you need it, put it in a launch or instance template, and name that in
#       launch_template.
#   line 65: head_start_ray_commands[0] (ray stop)
#   line 66: head_start_ray_commands[1] (ulimit, --head, --autoscaling-config)
#   line 70: worker_start_ray_commands[0] (ray stop)
#   line 71: worker_start_ray_commands[1] (--address)
#       Rayfleet starts Ray itself, with the right address, limits and autoscaler, so there is nothing to do.
#
# Changed or assumed:
#   line 2: cluster_name
#       A name has at most 63 lowercase letters, digits, - and _, so the cluster is now named "vision-training".
#   line 39: available_node_types.gpu.a10g (now gpu-a10g)
#       A group's name must be unique, must not be "head", and may have only lowercase letters, digits, - and _.
#       Update any selector on the label ray.io/node-group.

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
    region = "us-west-2"
    store  = "s3://${var.bucket}"
  }
}

resource "rayfleet_cluster" "main" {
  name        = "vision-training"
  max_workers = 12
  ray_version = "2.54.0"
  image       = "ami-0a000000000000002"
  disk_gb     = 200
  zones       = ["us-west-2b", "us-west-2a"]

  aws = {
    subnet_ids              = var.subnet_ids
    security_group_ids      = var.security_group_ids
    head_instance_profile   = var.head_instance_profile
    worker_instance_profile = var.worker_instance_profile
  }

  public_ip = true
  tags      = { team = "vision" }

  user            = "ubuntu"
  env             = { RAY_DEDUP_LOGS = "0" }
  files           = { "/opt/vision" = "./src" }
  ray_start_flags = ["--object-manager-port=8076"]
  setup_commands = [
    "pip install \"ray[default]==2.54.0\" pillow",
    "echo \"$${HOSTNAME} $$${PID} 100%%{done}\" > /tmp/ready",
  ]

  head = {
    instance_type = "m6i.large"
    resources     = { CPU = 0 }

    ray_start_flags = ["--dashboard-host=0.0.0.0"]
  }
}

locals {
  worker_setup_commands = [
    <<-EOT
      for disk in /dev/nvme?n1; do
        echo "found $${disk}"
      done
    EOT
    ,
    "mkdir -p /scratch",
  ]
}

resource "rayfleet_node_type" "cpu_spot" {
  cluster        = rayfleet_cluster.main.id
  name           = "cpu_spot"
  instance_type  = "m6i.large"
  market         = "spot"
  spot_max_price = 0.08
  resources      = { decoder = 2, object_store_memory = 2000000000, ssd = 1 }
  labels         = { tier = "batch" }

  env            = { OMP_NUM_THREADS = "1" }
  setup_commands = local.worker_setup_commands
}

resource "rayfleet_worker_group" "cpu_spot" {
  cluster      = rayfleet_cluster.main.id
  name         = "cpu_spot"
  node_type    = rayfleet_node_type.cpu_spot.name
  min_replicas = 1
  max_replicas = 10
  idle_timeout = "10m"
}

resource "rayfleet_node_type" "gpu_a10g" {
  cluster       = rayfleet_cluster.main.id
  name          = "gpu-a10g"
  instance_type = "g5.xlarge"
  zones         = ["us-west-2a"]
  resources     = { object_store_memory = 2000000000, ssd = 1 }
  labels        = { pool = "training", tier = "batch" }

  env            = { OMP_NUM_THREADS = "1" }
  setup_commands = local.worker_setup_commands
}

resource "rayfleet_worker_group" "gpu_a10g" {
  cluster      = rayfleet_cluster.main.id
  name         = "gpu-a10g"
  node_type    = rayfleet_node_type.gpu_a10g.name
  max_replicas = 4
  idle_timeout = "1m30s"
}
