# Grows and shrinks with demand.
resource "rayfleet_worker_group" "gpu" {
  cluster      = rayfleet_cluster.main.id
  name         = "gpu"
  node_type    = rayfleet_node_type.gpu.name
  max_replicas = 8
  idle_timeout = "5m"

  # Restart actors on cheaper nodes, if they allow restarts.
  consolidation = { after = "10m" }
}

# Always has two nodes.
resource "rayfleet_worker_group" "serving" {
  cluster     = rayfleet_cluster.main.id
  name        = "serving"
  node_type   = rayfleet_node_type.gpu.name
  autoscaling = false
  replicas    = 2
}
