"""KubeStellar's BindingPolicies, CustomTransforms and StatusCollectors."""
