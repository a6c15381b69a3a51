cluster_name: speech
max_workers: 6
provider:
  type: gcp
  region: us-central1
  availability_zone: us-central1-a,us-central1-c
  project_id: speech-lab
available_node_types:
  ray_head_default:
    resources: {CPU: 2}
    node_config: &base
      machineType: zones/us-central1-a/machineTypes/n2-standard-4
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 80
            sourceImage: projects/speech-lab/global/images/family/ray
      networkInterfaces:
        - subnetwork: projects/speech-lab/regions/us-central1/subnetworks/ray
          accessConfigs: [{type: ONE_TO_ONE_NAT}]
      tags: {items: [ray]}
      labels: {team: speech}
      serviceAccounts:
        - email: ray@speech-lab.iam.gserviceaccount.com
          scopes: [https://www.googleapis.com/auth/cloud-platform]
  t4:
    max_workers: 4
    resources: {CPU: 8, GPU: 2}
    node_config:
      <<: *base
      machineType: n1-standard-8
      guestAccelerators:
        - {acceleratorType: projects/speech-lab/zones/us-central1-a/acceleratorTypes/nvidia-tesla-t4, acceleratorCount: 2}
      metadata:
        items: [{key: install-nvidia-driver, value: "True"}]
      scheduling:
        - preemptible: true
        - onHostMaintenance: TERMINATE
  l4:
    min_workers: 1
    idle_timeout_s: 3600
    resources:
    node_config:
      <<: *base
      machineType: g2-standard-4
      guestAccelerators: [{acceleratorType: nvidia-l4, acceleratorCount: 1}]
      disks:
        - {boot: true, initializeParams: {diskSizeGb: 80, diskType: pd-ssd}}
        - {type: SCRATCH, interface: NVME}
      serviceAccounts: [{email: serve@speech-lab.iam.gserviceaccount.com}]
      scheduling: {provisioningModel: SPOT, instanceTerminationAction: STOP}
  tpu:
    resources: {TPU: 4}
    node_config: {acceleratorType: v4-8, runtimeVersion: tpu-vm-v4-base}
