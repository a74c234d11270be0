# Tells what each host that is needed is like, and how to reach it. It changes nothing.
- name: Check the hosts
  hosts: replicas:clients
  gather_facts: false
  ignore_unreachable: true
  vars:
    lab_replicas: "{{ groups['replicas'] | default([]) }}"
    lab_clients: "{{ groups['clients'] | default([]) }}"
  tasks:
    - name: Leave the spare ones alone
      ansible.builtin.meta: end_host
      when: inventory_hostname not in lab_replicas[:lab_job.replicas] + lab_clients[:lab_job.clients]

    - name: Look around
      ansible.builtin.raw: >-
        echo "system=$(uname -s) $(uname -m)"; echo "kernel=$(uname -r)"; echo "cores=$(nproc)";
        echo "iperf3=$(command -v iperf3)"; echo "ssh=$SSH_CONNECTION"; echo "home=$HOME"
      vars:
        ansible_become: false
        ansible_ssh_use_tty: false
      register: lab_look
      changed_when: false
      ignore_errors: true

    - name: Report
      ansible.builtin.debug:
        msg: "transport-lab:{{ report | to_json | b64encode }}:"
      vars:
        report:
          name: "{{ inventory_hostname }}"
          replicas: "{{ lab_replicas }}"
          clients: "{{ lab_clients }}"
          look: "{{ lab_look }}"
          address: "{{ lab_address | default('') }}"
          port: "{{ lab_port | default('') }}"
          folder: "{{ lab_folder | default('') }}"
          dpdk_device: "{{ lab_dpdk_device | default('') }}"
          login:
            connection: "{{ ansible_connection | default('ssh') }}"
            has_password: "{{ ansible_password is defined or ansible_ssh_pass is defined }}"
            becomes: "{{ ansible_become | default(false) | bool }}"
            host: "{{ ansible_host | default(inventory_hostname) }}"
            settings: >-
              {{ dict(names | zip(query('ansible.builtin.config', *names, plugin_type='connection', plugin_name='ssh'))) }}
        names:
          - ssh_executable
          - timeout
          - port
          - remote_user
          - private_key_file
          - host_key_checking
          - ssh_args
          - ssh_common_args
          - ssh_extra_args
