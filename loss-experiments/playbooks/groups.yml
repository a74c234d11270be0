# Reports the hosts in the lab's two groups, without contacting any.
- name: List the groups
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Report
      ansible.builtin.debug:
        msg: "transport-lab:{{ report | to_json | b64encode }}:"
      vars:
        report:
          replicas: "{{ groups['replicas'] | default([]) }}"
          clients: "{{ groups['clients'] | default([]) }}"
