apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: render-farm
spec:
  target: {apiVersion: example.com/v1, kind: RenderFarm}
  customizations:
    replicaResource:
      luaScript: |
        local kube = require("kube")
        function GetReplicas(farm)
          return farm.spec.workers, kube.accuratePodRequirements(farm.spec.worker)
        end
    replicaRevision:
      luaScript: |
        function ReviseReplica(farm, share)
          farm.spec.workers = share
          return farm
        end
    dependencyInterpretation:
      luaScript: |
        local kube = require("kube")
        function GetDependencies(farm)
          return kube.getPodDependencies(farm.spec.worker, farm.metadata.namespace)
        end
    retention:
      luaScript: |
        function Retain(desired, observed)
          desired.spec.licenseSeat = observed.spec.licenseSeat
          return desired
        end
    healthInterpretation:
      luaScript: |
        function InterpretHealth(farm)
          return farm.status ~= nil and farm.status.busy == farm.spec.workers
        end
    statusReflection:
      luaScript: |
        function ReflectStatus(farm)
          local status = farm.status or {}
          return {busy = status.busy, caughtUp = status.observedGeneration == farm.metadata.generation}
        end
    statusAggregation:
      luaScript: |
        function AggregateStatus(farm, items)
          local busy, everywhere = 0, items ~= nil
          for _, item in ipairs(items or {}) do
            local status = item.status or {}
            busy = busy + (status.busy or 0)
            everywhere = everywhere and item.applied and status.caughtUp
          end
          farm.status = farm.status or {}
          farm.status.busy = busy
          if everywhere then
            farm.status.observedGeneration = farm.metadata.generation
          end
          return farm
        end
