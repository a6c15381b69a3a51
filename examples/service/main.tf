# A Ray Serve application on the local cloud. docs/guides/services-walkthrough.md goes through it.

terraform {
  required_providers {
    rayfleet = { source = "rayfleet/rayfleet" }
  }
}

provider "rayfleet" {}

variable "greeting" {
  description = "What the application answers. A new value is rolled out in place."
  type        = string
  default     = "Hello"
}

resource "rayfleet_cluster" "main" {
  name       = "greeter"
  ray_extras = ["serve"]
}

resource "rayfleet_node_type" "cpu" {
  cluster   = rayfleet_cluster.main.id
  name      = "cpu"
  resources = { CPU = 2 }
}

resource "rayfleet_worker_group" "cpu" {
  cluster   = rayfleet_cluster.main.id
  name      = "cpu"
  node_type = rayfleet_node_type.cpu.name
  # The second node is for a drain or a roll, which starts the new replica before it stops the old one.
  max_replicas = 2
}

resource "rayfleet_service" "api" {
  cluster     = rayfleet_cluster.main.id
  name        = "api"
  import_path = "greeter:build"
  working_dir = "${path.module}/app"
  args        = jsonencode({ greeting = var.greeting })
  deployments = yamlencode([{ name = "Greeter", num_replicas = 1 }])

  depends_on = [rayfleet_worker_group.cpu]
}

data "rayfleet_cluster_status" "main" {
  cluster = rayfleet_service.api.cluster
}

output "url" {
  value = one(data.rayfleet_cluster_status.main.services[*].url)
}
