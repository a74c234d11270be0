# Copies the lab to the hosts in `lab_job.hosts`, and measures each one's link from the first.
- name: Install the lab
  hosts: replicas:clients
  gather_facts: false
  ignore_unreachable: true
  vars:
    own: "{{ lab_job.hosts[inventory_hostname] }}"
    ansible_become: false
    ansible_ssh_use_tty: false
    ansible_pipelining: true
  tasks:
    - name: Skip the spare hosts
      ansible.builtin.meta: end_host
      when: inventory_hostname not in lab_job.hosts

    - name: Look for the program
      ansible.builtin.raw: >-
        echo transport-lab-output; mkdir -p {{ own.folder | quote }} && test -x {{ own.program | quote }}
      register: lab_found
      changed_when: false
      failed_when: false

    - name: Name Python, which Ansible cannot discover if the login prints anything
      ansible.builtin.set_fact:
        ansible_python_interpreter: /usr/bin/env python3
      when:
        - lab_found.stdout | default('') is not match('transport-lab-output')
        - ansible_python_interpreter | default(lookup('ansible.builtin.config', 'INTERPRETER_PYTHON')) is match('auto')

    - name: Avoid the home folder, whose path Ansible would mix up with what the login prints
      ansible.builtin.set_fact:
        ansible_remote_tmp: "{{ ansible_remote_tmp | default('/tmp') }}"
      when: lab_found.stdout | default('') is not match('transport-lab-output')

    - name: Copy the program
      ansible.builtin.copy:
        src: "{{ lab_job.program }}"
        dest: "{{ own.program }}"
        mode: "0755"
      when: lab_found.rc | default(0) != 0
      register: lab_copy
      ignore_errors: true

    # The server ends after one test, or after the time that all tests could take. Its first line
    # says that it listens. iperf3's own limit, --idle-timeout, is not in 3.9.
    - name: Try the program, and start iperf3's server
      ansible.builtin.raw: >-
        echo transport-lab-output; {{ own.program | quote }} --version 2>&1
        {% if inventory_hostname != lab_job.first %}
        && (timeout {{ 60 + 5 * lab_job.hosts | length }} iperf3 --server --one-off --forceflush
        --bind {{ own.address }} --port {{ own.iperf_port }} </dev/null 2>&1 &) | head -n 1
        {% endif %}
      register: lab_trial
      changed_when: false
      ignore_errors: true

    - name: Measure the links, one at a time
      ansible.builtin.raw: >-
        echo transport-lab-output;
        iperf3 --json --time 1 --connect-timeout 3000 --client {{ item.address }} --port {{ item.iperf_port }}
      loop: "{{ lab_job.hosts.values() | rejectattr('is_first') | list if inventory_hostname == lab_job.first else [] }}"
      register: lab_links
      changed_when: false
      ignore_errors: true

    - name: Report
      ansible.builtin.debug:
        msg: "transport-lab:{{ report | to_json(ensure_ascii=false) | b64encode }}:"
      vars:
        report:
          name: "{{ inventory_hostname }}"
          copy: "{{ lab_copy }}"
          trial: "{{ lab_trial }}"
          links: "{{ lab_links.results | default([]) }}"
