{{- if .Values.quotaSweep.enabled }}
{{- $sweep := .Values.quotaSweep }}
{{- $kafka := mergeOverwrite (deepCopy .Values.kafka) $sweep.kafka }}
{{- $connection := include "keyfan._connection" $kafka | fromJson }}
apiVersion: batch/v1
kind: CronJob
{{ include "keyfan._metadata" (list . "quota-sweep" dict) }}
spec:
  schedule: {{ quote $sweep.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 240
      template:
        spec:
          restartPolicy: Never
          {{- with .Values.imagePullSecrets }}
          imagePullSecrets: {{ toJson . }}
          {{- end }}
          {{- with mergeOverwrite (pick .Values.defaults.pod "securityContext" "enableServiceLinks" "nodeSelector" "tolerations" | deepCopy) $sweep.pod }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
          containers:
            - name: sweep
              {{- include "keyfan._image" . | nindent 14 }}
              args: {{ concat (list "quota" "sweep") $sweep.args | toJson }}
              env:
                - {name: KEYFAN_BROKERS, value: {{ include "keyfan._brokers" $kafka | quote }}}
                {{- range $connection.env }}
                - {{ toJson . }}
                {{- end }}
              resources: {{ toJson .Values.defaults.sidecar.resources }}
              securityContext: {{ toJson .Values.defaults.sidecar.securityContext }}
              {{- with $connection.sources }}
              volumeMounts:
                - {name: keyfan-secrets, mountPath: /keyfan/secrets, readOnly: true}
          volumes:
            - {name: keyfan-secrets, projected: {sources: {{ toJson . }}}}
              {{- end }}
{{- end }}
