# Converted from a cluster file of `ray up`. Delete each note once you have dealt with it.
#
# Not carried over:
#   line 48: available_node_types.l4.node_config.guestAccelerators
#       This machine type comes with its GPUs, and Rayfleet looks them up, so there is nothing to do.
#   line 50: available_node_types.l4.node_config.disks[0].initializeParams.diskType
#   line 51: available_node_types.l4.node_config.disks[1]
#       Rayfleet sets only the boot disk's image and size. For its type or speed, or for more disks, use
#       launch_template.
#   line 52: available_node_types.l4.node_config.serviceAccounts[0].email
#       A cluster has only one worker_service_account, so an earlier node type's value is used. Make that value work
#       for both node types, or use two clusters.
#   line 53: available_node_types.l4.node_config.scheduling.instanceTerminationAction
#       Rayfleet uses one-time spot requests, and an interrupted VM is deleted. Only market and spot_max_price can be
#       set.
#   line 54: available_node_types.tpu
#       Rayfleet does not launch TPU VMs. Keep this work on Ray's launcher or KubeRay.
#
# Changed or assumed:
#   head_start_ray_commands, which the file does not set
#       The dashboard now listens only on the head's loopback. Use a tunnel, or add --dashboard-host=0.0.0.0 to the
#       head's ray_start_flags.
#   the image, which the file does not set
#       Nodes without an image boot Ubuntu LTS, with NVIDIA's driver if they have GPUs, and install Ray. Ray's
#       launcher chose a deep learning image. Set image if you need its software.
#   line 26: available_node_types.ray_head_default.node_config.serviceAccounts[0].email
#   line 26: available_node_types.t4.node_config.serviceAccounts[0].email
#       Nodes now use the bucket with this identity. Grant it the permissions that the Google Cloud guide lists.
#   line 26: available_node_types.t4.node_config.serviceAccounts[0].email
#       A cluster has only one worker_service_account, so this value now applies to the other node types too.

terraform {
  required_providers {
    rayfleet = { source = "rayfleet/rayfleet" }
  }
}

variable "bucket" {
  description = "An existing bucket, in which Rayfleet keeps the cluster's documents."
  type        = string
}

provider "rayfleet" {
  gcp = {
    project = "speech-lab"
    region  = "us-central1"
    store   = "gs://${var.bucket}"
  }
}

resource "rayfleet_cluster" "main" {
  name        = "speech"
  max_workers = 6
  disk_gb     = 80

  gcp = {
    subnetwork             = "projects/speech-lab/regions/us-central1/subnetworks/ray"
    zones                  = ["us-central1-a", "us-central1-c"]
    network_tags           = ["ray"]
    head_service_account   = "ray@speech-lab.iam.gserviceaccount.com"
    worker_service_account = "ray@speech-lab.iam.gserviceaccount.com"
  }

  public_ip = true
  tags      = { team = "speech" }

  host_commands = [
    "(id -u ubuntu || useradd -m -s /bin/bash ubuntu) && echo 'ubuntu ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/ray-user",
  ]
  user = "ubuntu"

  head = {
    instance_type = "n2-standard-4"
    image         = "projects/speech-lab/global/images/family/ray"
    resources     = { CPU = 2 }
  }
}

resource "rayfleet_node_type" "t4" {
  cluster       = rayfleet_cluster.main.id
  name          = "t4"
  instance_type = "n1-standard-8"
  gpus          = { type = "nvidia-tesla-t4", count = 2 }
  market        = "spot"
  image         = "projects/speech-lab/global/images/family/ray"
  resources     = { CPU = 8, GPU = 2 }

  host_commands = [
    "nvidia-smi >/dev/null 2>&1 || [ ! -x /opt/deeplearning/install-driver.sh ] || /opt/deeplearning/install-driver.sh",
  ]
}

resource "rayfleet_worker_group" "t4" {
  cluster      = rayfleet_cluster.main.id
  name         = "t4"
  node_type    = rayfleet_node_type.t4.name
  max_replicas = 4
  idle_timeout = "5m"
}

resource "rayfleet_node_type" "l4" {
  cluster       = rayfleet_cluster.main.id
  name          = "l4"
  instance_type = "g2-standard-4"
  market        = "spot"
}

resource "rayfleet_worker_group" "l4" {
  cluster      = rayfleet_cluster.main.id
  name         = "l4"
  node_type    = rayfleet_node_type.l4.name
  min_replicas = 1
  idle_timeout = "1h"
}
