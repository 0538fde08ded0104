# Runs several keyfan groups on each host: ansible-playbook -i inventory.yaml keyfan.yaml
- name: Run keyfan groups
  hosts: keyfan
  become: true
  gather_facts: false
  vars:
    # With `--tags files`, a folder to write under in place of /, as for an image.
    keyfan_root: ""
    keyfan_entries: "{{ keyfan_groups | dict2items }}"
    keyfan_jobs: "{{ keyfan_entries | selectattr('value.job', 'defined') }}"

  tasks:
    - name: Check that the groups' admin ports differ
      tags: [files]
      vars:
        ports: >-
          {{ keyfan_entries | map(attribute='value.settings.admin', default='127.0.0.1:9467')
             | reject('in', ['off', false]) }}
      ansible.builtin.assert:
        that: ports | unique | length == ports | length
        fail_msg: Two groups have the same admin address. Give each its own, or admin "off".
        quiet: true

    - name: Add the users
      ansible.builtin.user:
        name: "{{ item }}"
        system: true
        create_home: false
        shell: /usr/sbin/nologin
      loop: [keyfan, keyfan-worker]

    - name: Write the files
      tags: [files]
      block:
        - name: Make the folders
          ansible.builtin.file:
            path: "{{ keyfan_root }}{{ item }}"
            state: directory
            mode: "0755"
          loop: [/usr/local/bin, /etc/keyfan, /etc/systemd/system]

        - name: Copy the binary and the units
          ansible.builtin.copy:
            src: "{{ item.src }}"
            dest: "{{ keyfan_root }}{{ item.dest }}"
            mode: "{{ item.mode }}"
          loop:
            - {src: "{{ keyfan_binary }}", dest: /usr/local/bin/keyfan, mode: "0755"}
            - {src: ../systemd/keyfan@.service, dest: /etc/systemd/system/, mode: "0644"}
            - {src: ../systemd/keyfan-worker@.service, dest: /etc/systemd/system/, mode: "0644"}
          register: keyfan_shared

        # Everyone can read these, so they name secrets by their files.
        - name: Write each group's settings
          vars:
            # The unit makes this folder.
            defaults: {group: "{{ item.key }}", spill_dir: "/var/cache/keyfan/{{ item.key }}"}
          ansible.builtin.copy:
            content: "{{ defaults | combine(keyfan_settings, item.value.settings) | to_nice_yaml(sort_keys=false) }}"
            dest: "{{ keyfan_root }}/etc/keyfan/{{ item.key }}.yaml"
            mode: "0644"
          loop: "{{ keyfan_entries }}"
          loop_control: {label: "{{ item.key }}"}
          register: keyfan_written

        - name: Write each group's job
          ansible.builtin.copy:
            content: "#!/bin/sh\n{{ item.value.job }}\n"
            dest: "{{ keyfan_root }}/etc/keyfan/{{ item.key }}.job"
            mode: "0755"
          loop: "{{ keyfan_jobs }}"
          loop_control: {label: "{{ item.key }}"}

    - name: Start the sidecars, and restart those that changed
      ansible.builtin.systemd:
        name: keyfan@{{ item.item.key }}
        enabled: true
        daemon_reload: "{{ keyfan_shared.changed }}"
        state: "{{ 'restarted' if item.changed or keyfan_shared.changed else 'started' }}"
      loop: "{{ keyfan_written.results }}"
      loop_control: {label: "{{ item.item.key }}"}

    - name: Start the workers
      ansible.builtin.systemd:
        name: keyfan-worker@{{ item.key }}
        enabled: true
        state: started
      loop: "{{ keyfan_jobs }}"
      loop_control: {label: "{{ item.key }}"}
