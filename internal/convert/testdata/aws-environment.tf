# Converted from a cluster file of `ray up`. Delete each note once you have dealt with it.
#
# Nodes cannot boot until you change these:
#   line 24: head_setup_commands[0]
#       It needs a file from file_mounts that convert left out. Pass the file's content through secret_env, or remove
#       the command.
#
# Not carried over:
#   line 16: available_node_types.gpu.initialization_commands[2]
#       A node logs in to its cloud's registry with its own identity. Let the identities of the head and the workers
#       read the image.
#   line 20: file_mounts.~/.ssh/deploy
#       It looks like credentials, and files would upload them to the store. Grant the access to the nodes' cloud
#       identity instead, or use secret_env.
#   line 22: rsync_filter[1]
#       Rayfleet reads patterns only from .gitignore files. Copy this file's patterns into files_exclude.
#   line 28: head_start_ray_commands[0] (ray stop)
#   line 29: head_start_ray_commands[1] (--head)
#   line 31: worker_start_ray_commands[0] (--address)
#       Rayfleet starts Ray itself, with the right address, limits and autoscaler, so there is nothing to do.
#
# Changed or assumed:
#   the image, which the file does not set
#       Nodes without an image boot Ubuntu LTS, with NVIDIA's driver if they have GPUs, and install Ray. Ray's
#       launcher chose a deep learning image. Set image if you need its software.
#   line 19: file_mounts.~/ranking
#       This directory will also hold the configuration, so files_exclude leaves out the configuration's files.
#       Otherwise each edit to them would replace the workers.
#   line 29: head_start_ray_commands[1]
#       What it does before Ray starts is now at the end of setup_commands.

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
    region = "eu-west-1"
    store  = "s3://${var.bucket}"
  }
}

resource "rayfleet_cluster" "main" {
  name        = "ranking"
  max_workers = 4
  ray_version = "2.54.0"

  aws = {
    subnet_ids              = var.subnet_ids
    security_group_ids      = var.security_group_ids
    head_instance_profile   = var.head_instance_profile
    worker_instance_profile = var.worker_instance_profile
  }

  public_ip = true

  host_commands = [
    "(id -u ranker || useradd -m -s /bin/bash ranker) && echo 'ranker ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/ray-user",
  ]
  files         = { "~/ranking" = "." }
  files_exclude = ["/*.tf", "/.terraform.lock.hcl", "*.ckpt", "**/runs/old"]
  use_gitignore = true

  head = {
    instance_type = "g5.xlarge"
    run_tasks     = true

    host_commands = [
      "python3 -c 'import ensurepip' 2>/dev/null || { apt-get update; apt-get install -y -o DPkg::Lock::Timeout=300 python3-venv; }",
    ]
    user       = "ranker"
    ray_extras = ["serve"]
    setup_commands = [
      "chmod 600 ~/.ssh/deploy",
      "python3 -m venv ~/venv",
      "~/venv/bin/pip install \"ray[default,serve]==2.54.0\"",
      "rm ~/ranking/lock || true",
    ]
    activate = "source ~/venv/bin/activate && export PYTHONPATH=$HOME/ranking"
  }
}

resource "rayfleet_node_type" "gpu" {
  cluster       = rayfleet_cluster.main.id
  name          = "gpu"
  instance_type = "g5.2xlarge"

  host_commands = [
    "sudo mkdir -p /scratch",
    "cd ~ranker && runuser -u ranker -- bash -lc 'echo '\\''ready'\\'' > ~/state'",
  ]
  docker   = { image = "123456789012.dkr.ecr.eu-west-1.amazonaws.com/ranking:7" }
  activate = "cd /app && PATH=$(uv run printenv PATH)"
}

resource "rayfleet_worker_group" "gpu" {
  cluster      = rayfleet_cluster.main.id
  name         = "gpu"
  node_type    = rayfleet_node_type.gpu.name
  idle_timeout = "5m"
}
