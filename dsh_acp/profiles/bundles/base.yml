# What every profile has. Tools, prompt sections and providers are offered in the order of their rows.
- insert:
    # The agent
    - {id: agents, name: dsh_acp.agent.registry}
    - {id: agent-loop, name: dsh_acp.agent.loop}
    - {id: tools, name: dsh_acp.agent.tools}
    - {id: system-prompt, name: dsh_acp.agent.prompt}
    - {id: commands, name: dsh_acp.agent.commands}
    - {id: persona, name: dsh_acp.policies.persona}
    - {id: session-persistence-jsonl, name: dsh_providers.store.jsonl}

    # Models
    - {id: llm, name: dsh_acp.agent.models}

    # The execution world
    - {id: fs-local, name: dsh_providers.fs.local}
    - {id: documents, name: dsh_providers.fs.documents}

    # Policies
    - {id: session-checkpoint-policy, name: dsh_acp.policies.checkpoint}
    - {id: fs-observation-policy, name: dsh_acp.policies.observation}
    - {id: permission, name: dsh_acp.policies.permission}

    # Tools
    - {id: tool-fs, name: dsh_tools.fs}
