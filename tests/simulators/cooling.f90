! A body cools towards its surroundings: T(t) = ambient + (start - ambient) exp(-rate t).
! Reads cooling.inp by fixed columns and writes cooling.out. Like many real codes,
! it exits with status 0 even when it gives up.
program cooling
  implicit none
  double precision :: rate, ambient, start, finish, time
  integer :: steps, step
  character(len=80) :: title

  open (10, file='cooling.inp', status='old')
  read (10, '(A)') title
  read (10, '(E10.4, 3F10.4, I5)') rate, ambient, start, finish, steps
  open (11, file='cooling.out', status='new')
  write (11, '(A)') '      TIME TEMPERATURE'
  do step = 0, steps
    time = finish*step/steps
    if (rate*time > 50) then
      print *, 'TIME STEP TOO SMALL IN ', trim(title)
      stop
    end if
    write (11, '(F10.4, 1PD15.8)') time, ambient + (start - ambient)*exp(-rate*time)
  end do
  print *, 'NORMAL END'
end program cooling
