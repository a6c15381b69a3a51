# A batch job that leaves no VM behind. Run it each night with:
#
#   terraform apply -auto-approve -var "night=$(date +%F)"

terraform {
  required_providers {
    rayfleet = { source = "rayfleet/rayfleet" }
  }
}

provider "rayfleet" {}

variable "night" {
  description = "Any text that identifies the run, such as the date. A new value wakes the cluster and runs the job."
  type        = string
}

resource "rayfleet_cluster" "batch" {
  name = "nightly"
}

resource "rayfleet_node_type" "cpu" {
  cluster   = rayfleet_cluster.batch.id
  name      = "cpu"
  resources = { CPU = 2 }
}

resource "rayfleet_worker_group" "cpu" {
  cluster      = rayfleet_cluster.batch.id
  name         = "cpu"
  node_type    = rayfleet_node_type.cpu.name
  max_replicas = 2
}

resource "rayfleet_job" "report" {
  cluster             = rayfleet_cluster.batch.id
  name                = "report"
  entrypoint          = "python nightly_report.py"
  working_dir         = "${path.module}/src"
  triggers            = { night = var.night }
  active_deadline     = "25m"
  max_retries         = 1
  wait_for_completion = true

  # After a failure, the head keeps running for an hour so that you can inspect it.
  deletion_rules = [
    { on = "succeeded", policy = "delete_cluster" },
    { on = "failed", policy = "delete_workers" },
    { on = "failed", policy = "delete_cluster", ttl = "1h" },
  ]

  depends_on = [rayfleet_worker_group.cpu]
}
