"""Commands that go on in the background, and the tools to look after them."""

import math
from typing import Annotated

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.per_agent import PerAgent
from dsh_acp.agent.tools import TOOLS, Call, Result, tool
from dsh_acp.errors import ToolError
from dsh_acp.kernel import Context, Effect, Key, Positive, plugin
from dsh_acp.session.folds import Counts
from dsh_acp.text.excerpts import first_line

from .command import Command

MAX_RUNNING = 32  # for each agent
MAX_KEPT = 100  # the oldest that have ended are forgotten
MAX_WAIT_MS = 600_000


class Job:
    task: Effect

    def __init__(self, id: str, command: Command) -> None:
        self.id, self.command = id, command
        self.ended, self.killed, self.waiters = anyio.Event(), False, 0

    @property
    def summary(self) -> str:
        state = "was killed" if self.killed else f"ended with exit status {self.command.status}"
        return f"{self.id} {state if self.ended.is_set() else 'is running'}: {first_line(self.command.text)}"


class Jobs:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._jobs = PerAgent[dict[str, Job]](ctx, "jobs")

    def of(self, agent: Agent) -> dict[str, Job]:
        return self._jobs.setdefault(agent, {})

    def has_room(self, agent: Agent) -> bool:
        return sum(not job.ended.is_set() for job in self.of(agent).values()) < MAX_RUNNING

    def find(self, agent: Agent, job_id: str) -> Job:
        if job := self.of(agent).get(job_id.strip().lower()):
            return job
        raise ToolError("JOB_NOT_FOUND", f"There is no job {job_id!r}; none outlives a restart. Use job_list.")

    def adopt(self, agent: Agent, command: Command) -> str:
        """Look after a command until it ends, or its agent does. Returns the job's id."""
        job, jobs = Job(f"job-{agent.session.fold(Counts).by_type['job/start'] + 1}", command), self.of(agent)

        async def run() -> None:
            job.killed = True  # unless it ends by itself
            try:
                job.killed = not await command.follow(math.inf)
                if not job.waiters:
                    agent.tell(f"{job.id} has ended with exit status {command.status}. See job_output.", "jobs")
            finally:
                await command.process.aclose()
                job.ended.set()

        job.task = self._ctx.within(agent.scope).spawn(job.id, run)
        agent.session.append("job/start", job=job.id)
        jobs[job.id] = job
        if len(jobs) > MAX_KEPT:
            del jobs[next(each.id for each in jobs.values() if each.ended.is_set())]
        return job.id


JOBS = Key[Jobs]("jobs", "Each agent's commands in the background.")


@tool(read_only=True)
async def job_list(call: Call) -> str:
    """List the background jobs and their states."""
    return "\n".join(job.summary for job in call.ctx[JOBS].of(call.agent).values()) or "There are no jobs."


@tool(read_only=True, concurrent=False)
async def job_output(
    call: Call,
    job_id: str,
    wait: Annotated[bool, "Wait until it ends, or for timeout_ms (30000)"] = False,
    timeout_ms: Positive = 30_000,
) -> Result:
    """Get a job's state and its new output. You are told when a job ends, so do not poll."""
    job = call.ctx[JOBS].find(call.agent, job_id)
    if wait:
        job.waiters += 1
        try:
            with anyio.move_on_after(min(timeout_ms, MAX_WAIT_MS) / 1000):
                await job.ended.wait()
        finally:
            job.waiters -= 1
    return _report(call, job)


@tool(ask="never")
async def job_kill(call: Call, job_id: str) -> Result:
    """Kill a job and all that it started."""
    job = call.ctx[JOBS].find(call.agent, job_id)
    if not job.ended.is_set():
        await job.task.dispose()
    return _report(call, job)


def _report(call: Call, job: Job) -> Result:
    return job.command.report(call, f"[{job.summary}]")._replace(view=None)


@plugin(inject=[TOOLS])
def apply(ctx: Context) -> None:
    ctx.provide(JOBS, Jobs(ctx))
    for each in (job_list, job_output, job_kill):
        ctx[TOOLS].register(each)
