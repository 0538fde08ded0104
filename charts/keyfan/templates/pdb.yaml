{{- range $name, $_ := .Values.groups }}
{{- with (include "keyfan._group" (list $ $name) | fromJson).podDisruptionBudget }}
{{- if .enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "keyfan._metadata" (list $ $name dict) }}
spec:
  maxUnavailable: {{ toJson .maxUnavailable }}
  # An outage of Kafka makes every pod unready, and should not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "keyfan.podLabels" (list $ $name) | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
