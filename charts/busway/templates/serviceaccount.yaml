apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "busway.metadata" . | nindent 2 }}
  {{- if .Values.azure.workloadIdentity }}
  annotations:
    azure.workload.identity/client-id: {{ .Values.azure.clientId | quote }}
    azure.workload.identity/tenant-id: {{ .Values.azure.tenantId | quote }}
  {{- end }}
