"""The chart that tests install. It has a CRD, hooks, a subchart and a random value."""

import gzip
import io
import json
import tarfile

from tests.support.manifests import custom_resource_definition, deployment, job, resource

_SETTINGS = """
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  annotations:
data:
  colour: {{ .Values.colour | quote }}
  version: {{ .Chart.Version | quote }}
  cluster: {{ (lookup "v1" "Namespace" "" "kube-system").metadata | default dict | dig "uid" "" | quote }}
{{- if .Values.broken }}{{ fail (printf "%s is no colour" (title .Values.broken)) }}{{ end }}
"""
_PASSWORD = """
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {password: {{ .Values.password | default (randAlphaNum 16) | quote }}}
"""
_WORKLOAD = """
{{- with .Values.image }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $.Release.Name }}}
spec:
  replicas: 1
  selector: {matchLabels: {app: {{ $.Release.Name }}}}
  template:
    metadata: {labels: {app: {{ $.Release.Name }}}}
    spec:
      containers: [{name: app, image: {{ . | quote }}, resources: {requests: {cpu: 0.001}}}]
{{- end }}
"""
_HOOKS = """
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-hook
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
data: {install: {{ .Release.IsInstall | quote }}, revision: {{ .Release.Revision | quote }}}
{{- with .Values.migration }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-migration
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec:
  backoffLimit: 0
  suspend: {{ .suspend | default false }}
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: {{ .image | default "migrate:1" | quote }}}]
{{- end }}
"""
_EXTRA = """
{{- range .Values.extra }}
---
{{ tpl (toYaml .) $ }}
{{- end }}
"""
_BRUSH = """
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-brush}
data: {width: {{ .Values.width | quote }}}
"""


def chart_archive(version="1.0.0", *, name="paint", group=None, files=None):
    """The same arguments give the same bytes.

    A release has a ConfigMap and a Secret of its own name, the subchart's ConfigMap NAME-brush, and the hook
    NAME-hook, a ConfigMap. With a `group`, the chart has a CRD in `crds/` and an object of that kind. Values:
    `colour`, `password` (random unless set), `brush.width`, `image` (adds a Deployment), `migration` (adds a
    hook Job, with `image` and `suspend`), `broken` (fails the template) and `extra` (manifests for `tpl`).
    """
    content = {
        "Chart.yaml": json.dumps({"apiVersion": "v2", "name": name, "version": version}),
        "values.yaml": "colour: red",
        "templates/settings.yaml": _SETTINGS,
        "templates/password.yaml": _PASSWORD,
        "templates/workload.yaml": _WORKLOAD,
        "templates/hooks.yaml": _HOOKS,
        "templates/extra.yaml": _EXTRA,
        "charts/brush/Chart.yaml": json.dumps({"apiVersion": "v2", "name": "brush", "version": "0.1.0"}),
        "charts/brush/values.yaml": "width: 1",
        "charts/brush/templates/brush.yaml": _BRUSH,
    }
    if group:
        crd = palette_crd(group)
        crd["metadata"]["annotations"] = {"chart": version}
        content["crds/palette.yaml"] = json.dumps(crd)
        content["templates/palette.yaml"] = json.dumps(palette(group, None, "{{ .Release.Name }}"))
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, text in (content | (files or {})).items():
            entry = tarfile.TarInfo(f"{name}/{path}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return gzip.compress(packed.getvalue(), mtime=0)


def palette_crd(group):
    return custom_resource_definition(group, "Palette")


def palette(group, namespace, name="paint"):
    return resource(f"{group}/v1", "Palette", name, namespace, spec={"colours": 3})


def workload(namespace, name="paint"):
    return deployment(namespace, name)


def migration(namespace, name="paint"):
    return job(namespace, f"{name}-migration")


def revisions(member, namespace, name="paint"):
    """The status of each of the release's revisions, by its number."""
    secrets = member.list(resource("v1", "Secret", "any", namespace), labelSelector=f"owner=helm,name={name}")
    labels = (secret["metadata"]["labels"] for secret in secrets)
    return dict(sorted((int(found["version"]), found["status"]) for found in labels))
