# Converted from a cluster file of `ray up`. Delete each note once you have dealt with it.
#
# Not carried over:
#   line 2: min_workers
#       Ray reads it only together with worker_nodes. Set min_replicas on a group.
#   line 5: head_node
#       Ray ignores it when there is available_node_types. Copy what you still need into head or a node type.
#   line 10: docker.container_name
#       The container is always named rayfleet. Use that name with docker exec.
#   line 12: docker.run_options[0] (--rm)
#       Rayfleet names and starts the container itself, on the VM's network, so there is nothing to do.
#   line 15: docker.run_options[3] (-v)
#       Its value needs a shell to expand it, and no shell does that now. Write the literal value in run_options.
#   line 26: available_node_types.head.node_config.NetworkInterfaces[0].AssociatePublicIpAddress (its public address)
#   line 49: available_node_types.4xgpu_efa.node_config (its public address)
#       Only some node types had a public address, but public_ip applies to the whole cluster. Give the network a NAT,
#       or set public_ip.
#   line 26: available_node_types.head.node_config.NetworkInterfaces[0].PrivateIpAddress
#       Nodes get new addresses. Read the head's from the data source rayfleet_cluster_status.
#   line 29: available_node_types.head.node_config.TagSpecifications[0].Tags[0]
#   line 46: available_node_types.4xGPU.efa.node_config.TagSpecifications[0].Tags[0]
#       A cluster's VMs all have the same tags, but the node types give this tag different values. Add one value to
#       tags. The tag rayfleet-group tells the groups apart.
#   line 30: available_node_types.head.node_config.TagSpecifications[1]
#       Only the tags for instances are converted. Rayfleet puts the same tags on the disks. Add any others to tags.
#   line 33: available_node_types.4xGPU.efa.min_workers
#       It is above max_workers, so min_replicas is lowered to 2. Raise both if you need more.
#   line 35: available_node_types.4xGPU.efa.resources.half
#       Rayfleet refuses it: half must be a whole number: Ray lets a task ask for a fraction, but a node cannot have
#       one.
#   line 36: available_node_types.4xGPU.efa.labels.ray.io/accelerator-type
#       Rayfleet refuses it: a node has one accelerator type, but the label ray.io/accelerator-type and the
#       accelerator_type: resources name A100 and H100; keep one.
#   line 36: available_node_types.4xGPU.efa.labels.ray.io/node-group
#       Rayfleet refuses it: label "ray.io/node-group" is set on every node by Ray or Rayfleet; remove it or choose
#       another key.
#   line 42: available_node_types.4xGPU.efa.node_config.NetworkInterfaces[0].InterfaceType
#   line 43: available_node_types.4xGPU.efa.node_config.NetworkInterfaces[1]
#       Rayfleet has no attribute for it. If you need it, put it in a launch or instance template, and name that in
#       launch_template.
#   line 48: available_node_types.4xgpu_efa.max_wokers
#       Ray has no such setting here. Check its spelling and indentation. If it only holds YAML anchors, there is
#       nothing to do.
#
# Changed or assumed:
#   the image, which the file does not set
#       Nodes without an image boot Ubuntu LTS, with NVIDIA's driver if they have GPUs, and install Ray. Ray's
#       launcher chose a deep learning image. Set image if you need its software.
#   head_start_ray_commands, which the file does not set
#       The dashboard now listens only on the head's loopback. Use a tunnel, or add --dashboard-host=0.0.0.0 to the
#       head's ray_start_flags.
#   line 9: docker.worker_image
#       Its Ray is too old for Rayfleet, so each node installs 2.54.0. Check that your code runs on that version, or
#       move to a newer image.
#   line 9: docker.worker_image
#       Its Python is too old for Ray 2.54.0, so each node installs a newer Python. Tasks then cannot import the
#       image's packages. Move to a newer image, or install those packages in setup_commands.
#   line 20: available_node_types.head
#       There is no head_node_type, so this is taken as the head. If it is not, add that key and convert again.
#   line 20: available_node_types.head (now head-workers)
#   line 32: available_node_types.4xGPU.efa (now 4xgpu-efa)
#   line 47: available_node_types.4xgpu_efa (now 4xgpu_efa-3)
#       A group's name must be unique, must not be "head", and may have only lowercase letters, digits, - and _.
#       Update any selector on the label ray.io/node-group.
#   line 26: available_node_types.head.node_config.NetworkInterfaces[0].SubnetId
#   line 42: available_node_types.4xGPU.efa.node_config.NetworkInterfaces[0].SubnetId
#       The node types have different values, but a cluster has only one subnet_ids. Every node now gets all the
#       values. Remove any that should not be shared.
#   line 26: available_node_types.head.node_config.NetworkInterfaces[0].Groups
#   line 42: available_node_types.4xGPU.efa.node_config.NetworkInterfaces[0].Groups
#       The node types have different values, but a cluster has only one security_group_ids. Every node now gets all
#       the values. Remove any that should not be shared.
#   line 29: available_node_types.head.node_config.TagSpecifications[0].Tags[1]
#       A cluster's VMs all have the same tags, so those that lacked this one now have it.
#   line 37: available_node_types.4xGPU.efa.docker.worker_image
#       activate = "true" has Ray run in the Python that a login shell finds after the set-up, as under ray up. That
#       must be Python 3.10 or later.
#   line 38: available_node_types.4xGPU.efa.worker_setup_commands
#       As in Ray, these replace setup_commands too, not only worker_setup_commands. Add any of those that this type
#       needs.
#   line 40: available_node_types.4xGPU.efa.node_config.LaunchTemplate
#       Rayfleet overrides a template's user data, instance profile and subnet. It rejects a template that has spot
#       options or security groups. Move those settings into this configuration.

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

variable "instance_type_of_4xgpu_efa" {
  description = "An instance type, which the cluster file does not give."
  type        = string
}

variable "worker_instance_profile" {
  description = "The instance profile of the workers, which read the bucket and write their logs to it."
  type        = string
}

provider "rayfleet" {
  aws = {
    region = "us-east-2"
    store  = "s3://${var.bucket}"
  }
}

resource "rayfleet_cluster" "main" {
  name        = "mixed"
  max_workers = 8

  aws = {
    subnet_ids              = ["subnet-01", "subnet-02"]
    security_group_ids      = ["sg-01", "sg-02"]
    head_instance_profile   = var.head_instance_profile
    worker_instance_profile = var.worker_instance_profile
  }

  tags = { "cost:centre" = "4711" }

  host_commands = ["cd ~ubuntu && runuser -u ubuntu -- bash -lc 'nvidia-smi'"]

  head = {
    instance_type = "m6i.xlarge"
    resources     = { CPU = 4 }

    docker = {
      image       = "rayproject/ray:2.54.0"
      run_options = ["--ulimit=nofile=65536:65536", "-v", "/data:/data"]
    }
    user           = "ray"
    setup_commands = ["pip install polars"]
  }
}

locals {
  worker_setup_commands = ["pip install polars"]
}

resource "rayfleet_node_type" "head_workers" {
  cluster       = rayfleet_cluster.main.id
  name          = "head-workers"
  instance_type = "m6i.xlarge"
  resources     = { CPU = 4 }

  docker = {
    image       = "rayproject/ray:2.9.3-gpu"
    run_options = ["--ulimit=nofile=65536:65536", "-v", "/data:/data", "--shm-size=8g"]
  }
  user           = "ray"
  python_version = "3.12"
  ray_extras     = ["data", "serve", "train", "tune"]
  env            = { NCCL_DEBUG = "INFO" }
  setup_commands = local.worker_setup_commands
}

resource "rayfleet_worker_group" "head_workers" {
  cluster      = rayfleet_cluster.main.id
  name         = "head-workers"
  node_type    = rayfleet_node_type.head_workers.name
  max_replicas = 1
  idle_timeout = "5m"
}

resource "rayfleet_node_type" "workers_4xgpu_efa" {
  cluster         = rayfleet_cluster.main.id
  name            = "4xgpu-efa"
  instance_type   = var.instance_type_of_4xgpu_efa
  launch_template = "efa:$Latest"
  resources       = { "accelerator_type:A100" = 1 }
  labels          = { "for" = "training" }

  docker = {
    image       = "registry.example.com/train:7"
    run_options = ["--ulimit=nofile=65536:65536", "-v", "/data:/data", "--privileged"]
  }
  setup_commands = ["pip install deepspeed"]
  activate       = "true"
}

resource "rayfleet_worker_group" "workers_4xgpu_efa" {
  cluster      = rayfleet_cluster.main.id
  name         = "4xgpu-efa"
  node_type    = rayfleet_node_type.workers_4xgpu_efa.name
  min_replicas = 2
  max_replicas = 2
  idle_timeout = "5m"
}

resource "rayfleet_node_type" "workers_4xgpu_efa_3" {
  cluster       = rayfleet_cluster.main.id
  name          = "4xgpu_efa-3"
  instance_type = "g6.12xlarge"
  image         = "ami-0123456789abcdef0"

  docker = {
    image       = "rayproject/ray:2.9.3-gpu"
    run_options = ["--ulimit=nofile=65536:65536", "-v", "/data:/data", "--shm-size=8g"]
  }
  user           = "ray"
  python_version = "3.12"
  ray_extras     = ["data", "serve", "train", "tune"]
  env            = { NCCL_DEBUG = "INFO" }
  setup_commands = local.worker_setup_commands
}

resource "rayfleet_worker_group" "workers_4xgpu_efa_3" {
  cluster      = rayfleet_cluster.main.id
  name         = "4xgpu_efa-3"
  node_type    = rayfleet_node_type.workers_4xgpu_efa_3.name
  idle_timeout = "5m"
}
