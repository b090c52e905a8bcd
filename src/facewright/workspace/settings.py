"""Every setting of a workspace, checked before any work starts."""

import difflib
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from facewright.attributes.config import AttributesConfig
from facewright.cleaning.config import CleanConfig, DeduplicateConfig, SplitConfig
from facewright.cluster.config import ComputeConfig, Remote, require_remote
from facewright.config import Config
from facewright.deid.config import CandidateConfig, DeidConfig
from facewright.errors import UserError
from facewright.evaluation.config import EvaluateConfig, PromotionConfig
from facewright.ingest.config import IngestConfig
from facewright.models.config import ModelsConfig
from facewright.privacy.config import AuditConfig
from facewright.quality.config import QualityConfig
from facewright.sources.config import SourceConfig
from facewright.testsets.config import SetConfig, SetName
from facewright.training.config import TrainConfig
from facewright.workspace.gate_config import GateConfig


class ReleaseConfig(Config):
    key_fingerprint: str = ""
    """The fingerprint of the release key, written by `init`."""


class StorageConfig(Config):
    experiment: str = Field("facewright", min_length=1)
    """The MLflow experiment."""
    registered_model: str = Field("facewright", pattern=r"^[\w.-]+$")
    """The recogniser's name in MLflow's registry."""
    remote: Remote | None = None
    """s3://BUCKET/PREFIX, or a shared folder, for `push`, `pull`, schedules and clusters."""


class Settings(Config):
    source: SourceConfig
    sources: dict[Annotated[str, Field(pattern=r"^[A-Za-z][\w-]*$")], SourceConfig] = Field(
        default_factory=dict
    )
    """Further sources, by name: `{name: {path, licence, consent}}`."""
    test_sets: dict[SetName, SetConfig] = Field(default_factory=dict)
    """Benchmarks to score on and to keep out of the dataset, by name: see test-sets.md."""
    attributes: AttributesConfig = AttributesConfig()
    models: ModelsConfig = ModelsConfig()
    ingest: IngestConfig = IngestConfig()
    quality: QualityConfig = QualityConfig()
    split: SplitConfig = SplitConfig()
    rounds: int = Field(3, ge=1, le=10, strict=True)
    """The most CAST rounds. After a student is rejected, later rounds change nothing."""
    teachers: Literal["contest", "current"] = "contest"
    """`current` trains no student: each round keeps the teacher that it had in the last run."""
    clean: CleanConfig = CleanConfig()
    student: TrainConfig = TrainConfig()
    promotion: PromotionConfig = PromotionConfig()
    deduplicate: DeduplicateConfig = DeduplicateConfig()
    train: TrainConfig = TrainConfig()
    evaluate: EvaluateConfig = EvaluateConfig()
    gate: GateConfig = GateConfig()
    deid: DeidConfig = DeidConfig()
    candidate: CandidateConfig = CandidateConfig()
    judge: TrainConfig = TrainConfig(backbone="micro")
    attacker: TrainConfig = TrainConfig()
    audit: AuditConfig = AuditConfig()
    release: ReleaseConfig = ReleaseConfig()
    compute: ComputeConfig = ComputeConfig()
    storage: StorageConfig = StorageConfig()

    @model_validator(mode="after")
    def _only_iirc_rotates(self) -> Self:
        if self.candidate.identity == "rotation" and self.deid.method != "iirc":
            raise UserError(
                f"candidate.identity=rotation needs IIRC-GAN, but deid.method is {self.deid.method}"
                ". Choose per_person or unlinkable, or deid=iirc_small."
            )
        return self

    @model_validator(mode="after")
    def _judge_is_independent(self) -> Self:
        if self.judge.backbone == "teacher":
            raise UserError(
                "judge.backbone=teacher would share the guide's weights, and the audit needs an "
                "independent judge. Choose a backbone that starts from scratch, such as micro."
            )
        return self

    @model_validator(mode="after")
    def _cluster_has_a_remote(self) -> Self:
        if self.compute.launcher != "local":
            require_remote(self.storage.remote)
        return self


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Key each leaf of nested settings by its dotted name."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, Mapping) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def check_settings(
    values: Mapping[str, Any], overrides: list[str], resolved: Collection[str] = ()
) -> Settings:
    """Validate composed settings, naming each bad one and where it came from.

    `resolved` names the settings that were read from resolved.yaml.
    """
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = (_explain(problem, overrides, resolved) for problem in error.errors())
        raise UserError("\n".join(dict.fromkeys(problems))) from None


def _explain(problem: ErrorDetails, overrides: list[str], resolved: Collection[str]) -> str:
    key, value = ".".join(map(str, problem["loc"])).removesuffix(".[key]"), problem["input"]
    given = any(override.lstrip("+").startswith((f"{key}=", f"{key}.")) for override in overrides)
    place = "resolved.yaml" if key in resolved else "command line" if given else "conf/config.yaml"
    if problem["type"] != "extra_forbidden":
        cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
        shown = key if isinstance(value, Mapping) else f"{key}={value!r}"
        return f"{place}: {shown} is not valid: {cause}."
    key = next(iter(flatten({key: value})))
    known = list(flatten(Settings(source=SourceConfig(path=".")).model_dump()))
    if key.startswith("test_sets."):
        known = [f"{key.rpartition('.')[0]}.{name}" for name in SetConfig.model_fields]
    leaf = key.rpartition(".")[2]
    similar = [leaf] if leaf in known else difflib.get_close_matches(key, known, n=1)
    advice = f"Did you mean {similar[0]}?" if similar else "docs/configuration.md lists them all."
    return f"{place}: there is no setting {key}. {advice}"
