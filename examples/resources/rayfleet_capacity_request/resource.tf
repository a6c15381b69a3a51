# Keeps four GPUs running. It uses the preferred kinds where the groups can provide them.
resource "rayfleet_capacity_request" "warm" {
  cluster   = rayfleet_cluster.main.id
  name      = "warm"
  resources = { GPU = 1 }
  quantity  = 4
  selector  = { accelerator = "exists()" }
  prefer    = { accelerator = "in(a10g,l4)" }
}
