"""Translates the policies of Karmada, KubeStellar and Clusternet into claims on templates."""
