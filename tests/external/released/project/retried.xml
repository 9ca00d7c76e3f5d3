<testsuites name="pytest tests">
  <testsuite name="pytest">
    <testcase classname="shop" name="known"/>
    <testcase classname="shop" name="known"><failure message="assert False"/></testcase>
    <testcase classname="shop" name="passes"/>
  </testsuite>
</testsuites>
