# Reports the facts and the login settings of each host that is needed. It changes nothing.
- name: Check the hosts
  hosts: replicas:clients
  gather_facts: false
  ignore_unreachable: true
  vars:
    lab_replicas: "{{ groups['replicas'] | default([]) }}"
    lab_clients: "{{ groups['clients'] | default([]) }}"
    lab_named: "{{ query('ansible.builtin.varnames', '^lab_') }}"
  tasks:
    - name: Skip the spare hosts
      ansible.builtin.meta: end_host
      when: inventory_hostname not in lab_replicas[:lab_job.replicas] + lab_clients[:lab_job.clients]

    # Separately, since the tasks below turn `become` off for themselves.
    - name: Record the become settings
      ansible.builtin.set_fact:
        lab_become:
          is_on: "{{ ansible_become | default(lookup('ansible.builtin.config', 'DEFAULT_BECOME')) | bool }}"
          method: "{{ ansible_become_method | default(lookup('ansible.builtin.config', 'DEFAULT_BECOME_METHOD')) }}"
          user: "{{ ansible_become_user | default(lookup('ansible.builtin.config', 'DEFAULT_BECOME_USER')) }}"

    - name: Probe the host
      ansible.builtin.raw: >-
        echo transport-lab-output;
        echo "system=$(uname -s) $(uname -m)"; echo "kernel=$(uname -r)"; echo "cores=$(nproc)";
        echo "iperf3=$(command -v iperf3)"; echo "ssh=$SSH_CONNECTION"; echo "home=$HOME";
        for kind in address link; do PATH=$PATH:/sbin ip -o $kind 2>/dev/null | sed "s/^/$kind=/"; done;
        sh -c 'ls -d /sys/class/net/*/queues/rx-1 /sys/bus/pci/devices/*/net/*' 2>/dev/null | sed 's/^/sysfs=/';
        {{ 'echo sudo=$(sudo -n -u %s echo works 2>&1)' % (lab_become.user | quote) if lab_become.is_on else 'true' }}
      vars:
        ansible_become: false
        ansible_ssh_use_tty: false
      register: lab_probe
      changed_when: false
      ignore_errors: true

    - name: Name Python, which Ansible cannot discover if the login prints anything
      ansible.builtin.set_fact:
        ansible_python_interpreter: /usr/bin/env python3
      when:
        - lab_probe.stdout | default('') is not match('transport-lab-output')
        - ansible_python_interpreter | default(lookup('ansible.builtin.config', 'INTERPRETER_PYTHON')) is match('auto')

    - name: Gather facts, if the address is given by one
      ansible.builtin.setup:
        gather_subset: ["!all", network]
      vars:
        ansible_become: false
        ansible_ssh_use_tty: false
        ansible_pipelining: true
      when: "'lab_address' in lab_named and lab_address is undefined and lab_probe is reachable"
      ignore_errors: true

    # The `config` lookup below would take their templates for text.
    - name: Expand the connection variables
      ansible.builtin.set_fact:
        "{{ item }}": "{{ lookup('ansible.builtin.vars', item) }}"
      loop: "{{ query('ansible.builtin.varnames', '^ansible_(ssh_)?(' ~ suffixes | join('|') ~ ')$') }}"
      vars:
        suffixes: [executable, timeout, port, user, private_key_file, host_key_checking, args, common_args, extra_args]

    - name: Report
      ansible.builtin.debug:
        msg: "transport-lab:{{ report | to_json(ensure_ascii=false) | b64encode }}:"
      vars:
        report:
          name: "{{ inventory_hostname }}"
          replicas: "{{ lab_replicas }}"
          clients: "{{ lab_clients }}"
          probe: "{{ lab_probe }}"
          address: "{{ lab_address | default('(undefined)' if 'lab_address' in lab_named else '') }}"
          port: "{{ lab_port | default('(undefined)' if 'lab_port' in lab_named else '') }}"
          folder: "{{ lab_folder | default('(undefined)' if 'lab_folder' in lab_named else '') }}"
          dpdk_device: "{{ lab_dpdk_device | default('(undefined)' if 'lab_dpdk_device' in lab_named else '') }}"
          dpdk_address: "{{ lab_dpdk_address | default('(undefined)' if 'lab_dpdk_address' in lab_named else '') }}"
          dpdk_gateway: "{{ lab_dpdk_gateway | default('(undefined)' if 'lab_dpdk_gateway' in lab_named else '') }}"
          login:
            connection: "{{ ansible_connection | default('ssh') }}"
            has_password: "{{ ansible_password is defined or ansible_ssh_pass is defined }}"
            become: "{{ lab_become }}"
            host: "{{ ansible_ssh_host | default(ansible_host) | default(inventory_hostname) }}"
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
