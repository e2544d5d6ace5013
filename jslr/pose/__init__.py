"""Skeleton tables, normalisation and augmentation."""
