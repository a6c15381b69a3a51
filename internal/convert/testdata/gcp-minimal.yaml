cluster_name: tiny
provider:
  type: gcp
  availability_zone: europe-west4-a
  project_id: null
