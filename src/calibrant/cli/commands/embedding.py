"""Which parameters should carry the model error."""

from calibrant.cli.arguments import Out, StudyFile, app
from calibrant.cli.output import print_rows


@app.command()
def embed(study_file: StudyFile, out: Out = None) -> None:
    """Rank where to embed the model error, as CSV on standard output."""
    from calibrant.cli.progress import terminal_progress
    from calibrant.study import Study
    from calibrant.workflow.embedding import rank_embeddings
    from calibrant.workflow.running import store_beside

    study, store = Study.from_file(study_file), out and store_beside(out)
    with terminal_progress() as progress:
        rows = rank_embeddings(study, store=store, progress=progress)
    print_rows(rows)
