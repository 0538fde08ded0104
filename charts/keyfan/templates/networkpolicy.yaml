{{- range $name, $_ := .Values.groups }}
{{- $group := include "keyfan._group" (list $ $name) | fromJson }}
{{- if $group.networkPolicy.enabled }}
{{- $own := dict "matchLabels" (include "keyfan.podLabels" (list $ $name) | fromYaml) }}
{{- $ingress := list }}
{{- if $group.peers }}
{{- $ingress = append $ingress (dict "from" (list (dict "podSelector" $own)) "ports" (list (dict "port" $group.sidecar.peerPort))) }}
{{- end }}
{{- if $group.networkPolicy.adminFrom }}
{{- $ingress = append $ingress (dict "from" $group.networkPolicy.adminFrom "ports" (list (dict "port" $group.sidecar.adminPort))) }}
{{- else if $.Values.monitoring.podMonitor.enabled }}
{{- fail (printf "groups.%s: the network policy would shut out Prometheus: name it in networkPolicy.adminFrom" $name) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "keyfan._metadata" (list $ $name dict) }}
spec:
  podSelector: {{ toJson $own }}
  policyTypes: [Ingress]
  ingress:
    {{- concat $ingress $group.networkPolicy.extraIngress | default list | toYaml | nindent 4 }}
{{- end }}
{{- end }}
