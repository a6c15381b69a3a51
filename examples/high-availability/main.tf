terraform {
  required_providers {
    rayfleet = { source = "rayfleet/rayfleet" }
  }
}

# The local cloud needs valkey-server or redis-server on PATH.
provider "rayfleet" {}

resource "rayfleet_cluster" "main" {
  name              = "durable"
  high_availability = {}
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
  max_replicas = 2
}

# The head has no CPUs, so asking for one puts the driver on a worker, where it outlives the head.
resource "rayfleet_job" "clock" {
  cluster              = rayfleet_cluster.main.id
  name                 = "clock"
  entrypoint           = "for i in $(seq 600); do date; sleep 1; done"
  entrypoint_resources = { CPU = 1 }

  depends_on = [rayfleet_worker_group.cpu]
}
