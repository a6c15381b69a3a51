terraform {
  required_providers {
    rayfleet = { source = "rayfleet/rayfleet" }
  }
}

variable "ray_version" { type = string }
variable "bucket" { type = string }
variable "subnet_ids" { type = list(string) }
variable "security_group_ids" { type = list(string) }
variable "head_instance_profile" { type = string }
variable "worker_instance_profile" { type = string }

provider "rayfleet" {
  aws = { region = "us-west-2", store = "s3://${var.bucket}" }
}

resource "rayfleet_cluster" "main" {
  name              = "guests"
  image             = "ami-0a000000000000001"
  user              = "admin"
  ray_version       = var.ray_version
  high_availability = {}

  aws = {
    subnet_ids              = var.subnet_ids
    security_group_ids      = var.security_group_ids
    head_instance_profile   = var.head_instance_profile
    worker_instance_profile = var.worker_instance_profile
  }

  head = { instance_type = "m6i.large", resources = { object_store_memory = 100e6 } }
}

resource "rayfleet_node_type" "cpu" {
  cluster       = rayfleet_cluster.main.id
  name          = "cpu"
  instance_type = "m6i.large"
  resources     = { CPU = 1, object_store_memory = 100e6 }
}

resource "rayfleet_worker_group" "cpu" {
  cluster      = rayfleet_cluster.main.id
  name         = "cpu"
  node_type    = rayfleet_node_type.cpu.name
  min_replicas = 1
  max_replicas = 1
}

# The test puts count.py into app.
resource "rayfleet_job" "count" {
  cluster              = rayfleet_cluster.main.id
  name                 = "count"
  working_dir          = "./app"
  entrypoint           = "python3 count.py /mnt/progress /mnt/stop"
  entrypoint_resources = { CPU = 0.1 }
  depends_on           = [rayfleet_worker_group.cpu]
}

data "rayfleet_cluster_status" "main" {
  cluster    = rayfleet_cluster.main.id
  depends_on = [rayfleet_job.count]
}

output "head_address" { value = data.rayfleet_cluster_status.main.head_address }
