resource "rayfleet_service" "api" {
  cluster      = rayfleet_cluster.main.id
  name         = "api"
  import_path  = "app:build"
  working_dir  = "${path.module}/app"
  route_prefix = "/api"
  args         = jsonencode({ model = "small" })
  deployments = yamlencode([{
    name               = "Model"
    ray_actor_options  = { num_gpus = 1 }
    autoscaling_config = { min_replicas = 1, max_replicas = 4 }
  }])

  depends_on = [rayfleet_worker_group.gpu]
}
