"""Which parameters should carry the model error."""

import sys

from calibrant.cli.arguments import Out, StudyFile, app


@app.command()
def embed(
    study_file: StudyFile,
    out: Out = None,
) -> None:
    """Rank where to embed the model error, as CSV on standard output."""

    from calibrant.cli.progress import terminal_progress
    from calibrant.formats.csv_writer import write_csv
    from calibrant.study import Study
    from calibrant.workflow.embedding import rank_embeddings
    from calibrant.workflow.running import store_beside

    study, store = Study.from_file(study_file), out and store_beside(out)
    with terminal_progress() as progress:
        rows = rank_embeddings(study, store=store, progress=progress)
    write_csv(sys.stdout, {column: [row[column] for row in rows] for column in rows[0]})
