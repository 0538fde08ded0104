{{- range $name, $_ := .Values.groups }}
{{- $at := list $ $name }}
{{- $group := include "keyfan._group" $at | fromJson }}
{{- if not $group.existingDeployment }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "keyfan._metadata" (list $ $name dict) }}
spec:
  {{- if not $group.autoscaling.enabled }}
  replicas: {{ int $group.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "keyfan.podLabels" $at | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels := dict "app.kubernetes.io/name" "keyfan" "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/component" $name }}
        {{- range $key, $value := mergeOverwrite $labels $group.podLabels (include "keyfan.podLabels" $at | fromYaml) }}
        {{ quote $key }}: {{ include "keyfan._text" $value | quote }}
        {{- end }}
      annotations:
        {{- include "keyfan.podAnnotations" $at | nindent 8 }}
        {{- range $key, $value := $group.podAnnotations }}
        {{ quote $key }}: {{ include "keyfan._text" $value | quote }}
        {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ include "keyfan.gracePeriod" $at }}
      {{- with concat $.Values.imagePullSecrets ($group.pod.imagePullSecrets | default list) }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with omit $group.pod "initContainers" "containers" "volumes" "imagePullSecrets" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      initContainers:
        {{- with $group.pod.initContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- include "keyfan.initContainers" $at | nindent 8 }}
      containers:
        {{- include "keyfan._worker" (list $ $name "worker" (deepCopy $group.worker)) | nindent 8 }}
        {{- range $container, $worker := $group.extraWorkers }}
        {{- include "keyfan._worker" (list $ $name $container (mergeOverwrite (deepCopy $group.worker) $worker)) | nindent 8 }}
        {{- end }}
        {{- with $group.pod.containers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        {{- include "keyfan.volumes" $at | nindent 8 }}
        {{- with $group.pod.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
