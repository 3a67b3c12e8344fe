# Flags the sections of a stack that are out of focus, wholly or in part.
steps:
  # A z-stack is judged on its sharpest plane. A time series needs --set project.t=N.
  - project: {method: best_focus}
  - tissue
  # If stains alternate in one folder, judge each apart: --set 'focus.group_by=Nissl|IHC'
  - focus
