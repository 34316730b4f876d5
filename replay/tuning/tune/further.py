"""Tries choices on the `--also` commands, which run the program on other inputs."""

from passes.plan import Plan
from replay.accuracy.criterion import Verdict
from replay.rerun.experiment import Experiment
from replay.tuning.search.history import Choice
from replay.tuning.trials import Measurement, measure_other
from tracer.errors import GemmtraceError
from tracer.support import terminal


class FurtherCommands:
    """A command is run to confirm the best plan so far. Once it has held a plan back, it is run in
    every trial, so that the search can find the calls at fault there.
    """

    def __init__(self, experiment: Experiment) -> None:
        self.experiments = experiment.others
        self.runs: dict[Choice, dict[str, Measurement]] = {}
        self.watched: list[str] = []
        """The commands that have held a plan back."""
        sites = {site.id for site in experiment.trace.sites}
        for command, other in self.experiments.items():
            if sites.isdisjoint(site.id for site in other.trace.sites):
                raise GemmtraceError(
                    f"`{command}` makes no GEMM call at any site of the program, so no plan can be "
                    "tried on it. --also takes the same program, with other inputs"
                )

    def measure_floors(self, plan: Plan) -> None:
        for command, other in self.experiments.items():
            terminal.say(f"measuring the floor of `{command}`")
            other.measure_floor(plan)

    def unrun(self, choice: Choice) -> list[str]:
        """The commands that the choice has not been tried on, the watched ones first."""
        commands = dict.fromkeys((*self.watched, *self.experiments))
        return [each for each in commands if each not in self.runs.get(choice, {})]

    def run(self, choice: Choice, plan: Plan, command: str) -> None:
        run = measure_other(self.experiments[command], command, plan)
        self.runs.setdefault(choice, {})[command] = run

    def with_verdicts(self, verdict: Verdict, choice: Choice) -> Verdict:
        """Adds the verdicts of the commands that the choice has been tried on."""
        for command, other in self.experiments.items():
            if run := self.runs.get(choice, {}).get(command):
                verdict = verdict.also(command, other.judge(run.judged))
        return verdict
