# Converted from a cluster file of `ray up`. Delete each note once you have dealt with it.
#
# Not carried over:
#   line 3: initial_workers
#       Ray no longer reads it. For a starting size, set replicas on the group.
#   line 4: max_workers
#       The same key on line 5 overrides it, as it does in Ray. If you meant both, merge them and convert again.
#   line 6: target_utilization_fraction
#       Rayfleet launches all the nodes that pending work needs at once. To limit that, set max_replicas or
#       max_hourly_cost.
#   line 15: provider.cache_stopped_nodes
#       Nodes are terminated, never stopped and reused. To boot faster, put the set-up into an image.
#   line 18: head_node.ImageId
#       Rayfleet takes only an AMI's ID, and its own default is plain Ubuntu. Look up the ID with the data source
#       aws_ami or aws_ssm_parameter, and set image.
#   line 30: worker_nodes.resources.cpus
#       Rayfleet refuses it: "cpus" would be a custom resource that ordinary tasks never ask for, because Ray's
#       resource names are case-sensitive; write "CPU".
#   line 31: worker_nodes.UserData
#       Rayfleet boots the VM with its own user data. Move the script to host_commands.
#   line 33: worker_nodes.BlockDeviceMappings[0]
#   line 34: worker_nodes.BlockDeviceMappings[1].Ebs.Iops
#       Rayfleet sets only the boot disk's image and size. For its type or speed, or for more disks, use
#       launch_template.
#   line 34: worker_nodes.BlockDeviceMappings[1].Ebs.DeleteOnTermination
#       Every disk is deleted with its VM. Keep persistent data in a bucket or a shared file system.
#   line 37: file_mounts.~
#       Rayfleet refuses it: "~" cannot be a destination, because it does not end in a file or directory name; write a
#       path such as "/etc/app.conf", "~/src" or "src".
#   line 47: head_start_ray_commands[0] (ray stop)
#   line 49: head_start_ray_commands[2] (--head)
#   line 52: worker_start_ray_commands[0] (--redis-address)
#       Rayfleet starts Ray itself, with the right address, limits and autoscaler, so there is nothing to do.
#   line 49: head_start_ray_commands[2] (what surrounds ray start)
#       Only the flags and variables of the first ray start are converted, not a wrapper or a redirection. Ray's
#       output goes to the node's log. Move other preparation to setup_commands.
#   line 49: head_start_ray_commands[2] (--redis-port)
#       Rayfleet runs Ray without Redis, and protects it with a token, so there is nothing to do.
#   line 49: head_start_ray_commands[2] (--include-webui)
#       It is not a long flag of ray start in Ray 2.54.0. If your Ray has it, add it to ray_start_flags.
#   line 49: head_start_ray_commands[2] (what follows ray start)
#   line 50: head_start_ray_commands[3]
#       Nothing runs on a node after Ray has started. Make it a rayfleet_job, or move it to setup_commands if it can
#       run earlier.
#   line 52: worker_start_ray_commands[0] (--num-cpus)
#       Its value needs a shell to expand it, and no shell does that now. Write the literal value in resources or
#       labels.
#   line 52: worker_start_ray_commands[0] (GPU)
#       A node type overrides it with another value, as it does in Ray. If you meant this value, change the node type.
#
# Changed or assumed:
#   the image, which the file does not set
#       Nodes without an image boot Ubuntu LTS, with NVIDIA's driver if they have GPUs, and install Ray. Ray's
#       launcher chose a deep learning image. Set image if you need its software.
#   line 14: provider.use_internal_ips
#       Nodes get no public address, even if their subnet assigns them by default. If the network has no NAT, set
#       public_ip.
#   line 20: head_node.SubnetIds
#   line 27: worker_nodes.SubnetIds
#       The node types have different values, but a cluster has only one subnet_ids. Every node now gets all the
#       values. Remove any that should not be shared.
#   line 23: head_node.IamInstanceProfile.Arn
#   line 29: worker_nodes.IamInstanceProfile.Name
#       Nodes now use the bucket with this identity. Grant it the permissions that the AWS guide lists.
#   line 43: setup_commands[1]
#       It installed a Ray that is too old for Rayfleet, and now installs 2.54.0. Check that your code runs on that
#       version.
#   line 43: setup_commands[1]
#       Plain Ubuntu has no pip, so an earlier set-up command now makes a virtual environment for it.
#   line 48: head_start_ray_commands[1]
#       Under ray up, these variables were set only in this command's shell. They are now in env, so Ray gets them
#       too.
#   line 49: head_start_ray_commands[2]
#       What it does before Ray starts is now at the end of setup_commands.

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
  aws = {
    region = "eu-west-1"
    store  = "s3://${var.bucket}"
  }
}

resource "rayfleet_cluster" "main" {
  name        = "crawler"
  max_workers = 6
  ray_version = "2.54.0"

  aws = {
    subnet_ids              = ["subnet-0a1", "subnet-0b2"]
    security_group_ids      = ["sg-0a1"]
    head_instance_profile   = "arn:aws:iam::123456789012:instance-profile/crawler-head"
    worker_instance_profile = "crawler-worker"
  }

  ssh_key = "crawler key"

  host_commands = [
    "python3 -c 'import ensurepip' 2>/dev/null || { apt-get update; apt-get install -y -o DPkg::Lock::Timeout=300 python3-venv; }",
  ]
  user          = "ubuntu"
  files         = { "~/crawler" = pathexpand("~/work/crawler") }
  files_exclude = ["*.warc"]
  setup_commands = [
    "python3 -m venv --system-site-packages ~/.ray-venv && echo 'source ~/.ray-venv/bin/activate' >> ~/.bashrc",
    "sudo apt-get install -y jq",
    "echo 'export PATH=/opt/py/bin:$PATH' >> ~/.bashrc",
    "pip install ray==2.54.0",
  ]

  head = {
    instance_type = "r5.xlarge"
    resources     = { CPU = 2 }

    env            = { CRAWL_DEPTH = "3" }
    setup_commands = ["source activate crawl; mkdir -p /spill"]
    activate       = "source activate crawl || true"
  }
}

resource "rayfleet_node_type" "worker" {
  cluster       = rayfleet_cluster.main.id
  name          = "worker"
  instance_type = "p3.2xlarge"
  disk_gb       = 60
  resources     = { GPU = 1 }

  activate = "export PYTHONPATH=$HOME/crawler && export PATH=/opt/py/bin:$PATH"
}

resource "rayfleet_worker_group" "worker" {
  cluster      = rayfleet_cluster.main.id
  name         = "worker"
  node_type    = rayfleet_node_type.worker.name
  min_replicas = 1
}
