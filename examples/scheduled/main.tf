# A job that runs every night by itself. The head keeps time, and no worker runs between the runs.

terraform {
  required_providers {
    rayfleet = { source = "rayfleet/rayfleet" }
  }
}

provider "rayfleet" {}

variable "cron" {
  description = "When the job runs. To watch it, pass \"* * * * *\", which is every minute."
  type        = string
  default     = "0 2 * * *"
}

resource "rayfleet_cluster" "main" {
  name = "scheduled"
}

resource "rayfleet_node_type" "cpu" {
  cluster   = rayfleet_cluster.main.id
  name      = "cpu"
  resources = { CPU = 2 }
}

resource "rayfleet_worker_group" "cpu" {
  cluster      = rayfleet_cluster.main.id
  name         = "cpu"
  node_type    = rayfleet_node_type.cpu.name
  max_replicas = 1
}

resource "rayfleet_job" "report" {
  cluster         = rayfleet_cluster.main.id
  name            = "report"
  entrypoint      = "python report.py"
  working_dir     = "${path.module}/src"
  schedule        = { cron = var.cron, time_zone = "Europe/Berlin", starting_deadline = "4h" }
  active_deadline = "2h"
  max_retries     = 1
  deletion_policy = "delete_workers"

  depends_on = [rayfleet_worker_group.cpu]
}
