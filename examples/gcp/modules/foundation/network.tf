resource "google_compute_network" "main" {
  project                 = var.project
  name                    = local.prefix
  auto_create_subnetworks = false

  depends_on = [google_project_service.each]
}

resource "google_compute_subnetwork" "main" {
  project                  = var.project
  region                   = var.region
  name                     = local.prefix
  network                  = google_compute_network.main.id
  ip_cidr_range            = var.cidr
  private_ip_google_access = true
}

resource "google_compute_router" "main" {
  project = var.project
  region  = var.region
  name    = local.prefix
  network = google_compute_network.main.id
}

resource "google_compute_router_nat" "main" {
  project                            = var.project
  region                             = var.region
  name                               = local.prefix
  router                             = google_compute_router.main.name
  nat_ip_allocate_option             = "AUTO_ONLY"
  source_subnetwork_ip_ranges_to_nat = "ALL_SUBNETWORKS_ALL_IP_RANGES"

  # Installing Ray opens more connections to one host than the fixed 64 ports allow.
  enable_dynamic_port_allocation      = true
  enable_endpoint_independent_mapping = false
}

resource "google_compute_firewall" "among_nodes" {
  project     = var.project
  name        = "${local.prefix}-nodes"
  network     = google_compute_network.main.id
  source_tags = [local.prefix]
  target_tags = [local.prefix]

  allow {
    protocol = "all"
  }
}

# Only the heads need Valkey (6390) and the standby's probe (6391). A lower priority wins over the rule above.
resource "google_compute_firewall" "only_among_heads" {
  count = var.high_availability ? 1 : 0

  project                 = var.project
  name                    = "${local.prefix}-heads"
  network                 = google_compute_network.main.id
  priority                = 900
  source_service_accounts = [google_service_account.node["worker"].email]
  target_service_accounts = [google_service_account.node["head"].email]

  deny {
    protocol = "tcp"
    ports    = ["6390-6391"]
  }
}

resource "google_compute_firewall" "iap_ssh" {
  count = var.allow_iap_ssh ? 1 : 0

  project       = var.project
  name          = "${local.prefix}-iap-ssh"
  network       = google_compute_network.main.id
  source_ranges = ["35.235.240.0/20"]
  target_tags   = [local.prefix]

  allow {
    protocol = "tcp"
    ports    = ["22"]
  }
}
