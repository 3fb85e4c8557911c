# For clients: any member that is ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "epochcast.labels" . | nindent 4 }}
spec:
  selector: {{- include "epochcast.selector" . | nindent 4 }}
  ports:
    - {name: client, port: 7401}
---
# For the StatefulSet, and for Prometheus to find every pod.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-pods
  labels: {{- include "epochcast.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "epochcast.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 7601}
{{- range until (int .Values.replicas) }}
---
# One member, at an address that outlasts its pod. With the pods' own names, two members that restart in turn could
# each find the other's old address in a DNS cache, and have no majority when the third goes.
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  labels: {{- include "epochcast.labels" $ | nindent 4 }}
spec:
  # A member becomes ready only by talking to the others.
  publishNotReadyAddresses: true
  selector:
    {{- include "epochcast.selector" $ | nindent 4 }}
    statefulset.kubernetes.io/pod-name: {{ $.Release.Name }}-{{ . }}
  ports:
    - {name: client, port: 7401}
    - {name: peer, port: 7501}
{{- end }}
