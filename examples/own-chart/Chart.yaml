apiVersion: v2
name: billing
description: A chart with its own Deployment, to which keyfan's named templates add the sidecar.
version: 0.1.0
dependencies:
  - name: keyfan
    version: ">=0.1.0"
    repository: file://../../charts/keyfan
