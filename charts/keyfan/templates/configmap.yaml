{{- $taken := dict }}
{{- range $name, $_ := .Values.groups }}
{{- $group := include "keyfan._group" (list $ $name) | fromJson }}
{{- with get $taken $group.consumerGroup }}
{{- fail (printf "groups.%s and groups.%s have the same consumerGroup, and would commit past each other's keys" . $name) }}
{{- end }}
{{- $_ := set $taken $group.consumerGroup $name }}
---
apiVersion: v1
kind: ConfigMap
{{ include "keyfan._metadata" (list $ $name dict) }}
data:
  keyfan.yaml: |
    {{- include "keyfan._settings" (list $ $name) | nindent 4 }}
{{- end }}
