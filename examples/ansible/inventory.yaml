all:
  children:
    keyfan:
      hosts:
        worker-1:
      vars:
        # The binary for the hosts' platform, on the machine that runs Ansible.
        keyfan_binary: "{{ playbook_dir }}/../../keyfan"
        # Settings that every group shares.
        keyfan_settings:
          brokers: ["kafka:9092"]
          topic: kubernetes
        # Groups on one host each need their own admin port, or admin: "off".
        # `job` is a shell command that runs once per task; leave it out for a
        # worker of your own.
        keyfan_groups:
          cleanup:
            settings:
              keys: [kubernetes.cleanup-nodes]
              admin: 127.0.0.1:9467
            job: /opt/tasks/cleanup
          others:
            settings:
              exclude: [kubernetes.cleanup-nodes]
              admin: 127.0.0.1:9477
            job: /opt/tasks/dispatch
