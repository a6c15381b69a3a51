# A change of ray_version replaces all four resources. With create_before_destroy, Terraform destroys
# the old ones only after the new service has passed the load balancer's health check.
terraform {
  required_providers {
    rayfleet = { source = "rayfleet/rayfleet" }
  }
}

resource "rayfleet_cluster" "main" {
  name_prefix = var.name_prefix
  ray_version = var.ray_version
  ray_extras  = ["serve"]
  head        = { instance_type = var.instance_type }
  serve       = var.serve
  aws         = var.aws
  gcp         = var.gcp

  lifecycle {
    create_before_destroy = true
  }
}

resource "rayfleet_node_type" "cpu" {
  cluster       = rayfleet_cluster.main.id
  name          = "cpu"
  instance_type = var.instance_type

  lifecycle {
    create_before_destroy = true
  }
}

resource "rayfleet_worker_group" "cpu" {
  cluster      = rayfleet_cluster.main.id
  name         = "cpu"
  node_type    = rayfleet_node_type.cpu.name
  max_replicas = 4

  lifecycle {
    create_before_destroy = true
  }
}

resource "rayfleet_service" "api" {
  cluster     = rayfleet_cluster.main.id
  name        = "api"
  import_path = "app:model"
  working_dir = "${path.module}/app"
  deployments = yamlencode([{ name = "Model", num_replicas = 2 }])

  # In every service, list all of the cluster's groups, even those that the service does not run on. Terraform then creates the services
  # together, so the new cluster gets no request before it has every route. It also keeps the old groups while the old services need them.
  depends_on = [rayfleet_worker_group.cpu]

  lifecycle {
    create_before_destroy = true
  }
}
