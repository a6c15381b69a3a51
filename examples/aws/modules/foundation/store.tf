# A new bucket is private and encrypted by default.
resource "aws_s3_bucket" "store" {
  bucket = var.bucket

  # store.json remains after the cluster is destroyed, and would keep the bucket from being deleted.
  force_destroy = true
}

data "aws_iam_policy_document" "tls_only" {
  statement {
    effect    = "Deny"
    actions   = ["s3:*"]
    resources = [aws_s3_bucket.store.arn, "${aws_s3_bucket.store.arn}/*"]

    principals {
      type        = "*"
      identifiers = ["*"]
    }

    condition {
      test     = "Bool"
      variable = "aws:SecureTransport"
      values   = ["false"]
    }
  }
}

resource "aws_s3_bucket_policy" "tls_only" {
  bucket = aws_s3_bucket.store.id
  policy = data.aws_iam_policy_document.tls_only.json
}

locals {
  marker = "${aws_s3_bucket.store.arn}/store.json"
  folder = {
    for top in ["spec", "heads", "secrets", "status", "templates", "blobs", "logs", "jobs"] :
    top => [for cluster in local.cluster_patterns : "${aws_s3_bucket.store.arn}/${top}/${cluster}/*"]
  }
}
